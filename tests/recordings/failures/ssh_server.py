"""An SSH server on loopback that lets nobody in: `python ssh_server.py PORT`."""

import asyncio
import sys

import asyncssh


async def serve(port):
    host_key, only_client = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    allowed = asyncssh.import_authorized_keys(only_client.export_public_key().decode())
    await asyncssh.listen("127.0.0.1", port, server_host_keys=[host_key], authorized_client_keys=allowed)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
