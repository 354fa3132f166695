import pytest

from alerting.chat.commands import Command, Verb, parse_command

HOUR = 3600


def parsed(text):
    return parse_command(text, ["@oncall", "<@U0B01>"])


@pytest.mark.parametrize(
    "text",
    [
        *("ack", "Ack", "ACK!", "Ack. ", "ack\u00a0", "\u200back", "\uff41\uff43\uff4b", "\nack", "Acked", "ack’d"),
        *("Acknowledged.", "`ack`", "*ack*", "_ack_", "/ack", "!ack", "/ack@oncall", "@oncall ack", "<@U0B01>: ack"),
        *("ack @oncall", "ack 👍", "ack :+1:", "👀", ":eyes:", "ack this"),
    ],
)
def test_ack_as_people_type_it(text):
    assert parsed(text) == Command(Verb.ACK)


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("ack rotating the token", "rotating the token"),
        ("ACK Rotating the `AWS_KEY` *now*", "Rotating the `AWS_KEY` *now*"),
        ("ack, looking", "looking"),
        ("ack,looking", "looking"),
        ("ack: connection refused", "connection refused"),
        ("Ack - is it the vendor?", "is it the vendor?"),
        ("ack on it. Who has the key?", "on it. Who has the key?"),
        ("Ack I’ll fix it at 9", "I’ll fix it at 9"),
        ("ack 10 min to fix", "10 min to fix"),
        ("ack меняю токен", "меняю токен"),
        ("ack\r\nit is the vendor again", "it is the vendor again"),
        ("ack 👍 on my way", "👍 on my way"),
        ("<@U0B01> *ack* Vendor is down", "Vendor is down"),
        ("/ack@oncall Vendor is down", "Vendor is down"),
        ("ack Vendor is down @oncall", "Vendor is down"),
    ],
)
def test_any_remark_after_an_ack_is_kept_as_typed(text, remark):
    assert parsed(text) == Command(Verb.ACK, remark=remark)


@pytest.mark.parametrize(
    ("text", "hours", "remark"),
    [
        ("snooze it for 1 day, the Vendor is down", 24, "the Vendor is down"),
        ("Snooze 1 hour and 30 minutes ETA 1,5 h", 1.5, "ETA 1,5 h"),
    ],
)
def test_a_snooze_keeps_what_follows_its_length(text, hours, remark):
    assert parsed(text) == Command(Verb.SNOOZE, hours * HOUR, remark=remark)


@pytest.mark.parametrize(
    "text", ["unack not mine", "unack", "Un-ack", "un ack.", "unsnooze", "/unack", "unack, not mine"]
)
def test_unack(text):
    assert parsed(text) == Command(Verb.UNACK)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("note Rotated the `KEY`", Command(Verb.NOTE, remark="Rotated the `KEY`")),
        ("Note: is it the vendor? No.", Command(Verb.NOTE, remark="is it the vendor? No.")),
        ("/note@oncall\r\nline one\nline two", Command(Verb.NOTE, remark="line one\nline two")),
        ("assign duty-b", Command(Verb.ASSIGN, remark="duty-b")),
        ("Assign this to <@U0456>, please", Command(Verb.ASSIGN, remark="<@U0456>")),
        ("@oncall reassign to @duty_b", Command(Verb.ASSIGN, remark="@duty_b")),
        ("silence 2h Vendor is down", Command(Verb.SILENCE, 2 * HOUR, remark="Vendor is down")),
        ("Silence for 1 day: migration", Command(Verb.SILENCE, 24 * HOUR, remark="migration")),
        *((text, Command(Verb.DISMISS)) for text in ("dismiss", "Dismiss.", "/dismiss@oncall", "dismiss this")),
    ],
)
def test_note_assign_silence_and_dismiss(text, command):
    assert parsed(text) == command


@pytest.mark.parametrize("text", ["help", "Help?", "/help", "@oncall help"])
def test_help(text):
    assert parsed(text) == Command(Verb.HELP)


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        *((text, 2) for text in ("snooze 2h", "Snooze 2 H.", "snooze for 2 hours", "snooze 2hrs please", "snooze2h")),
        *((text, 1.5) for text in ("snooze 90m", "snooze 1h30", "snooze 1h 30m", "snooze 1,5h", "snooze 1.5 hours")),
        ("snooze 1 hour and 30 minutes", 1.5),
        ("snooze an hour", 1),
        ("snooze half an hour", 0.5),
        ("/snooze@oncall 1w", 168),
    ],
)
def test_snooze(text, hours):
    assert parsed(text) == Command(Verb.SNOOZE, hours * HOUR)


@pytest.mark.parametrize(
    ("meant", "texts"),
    [
        (Verb.ACK, ["akc", "ackk", "Ak", "acknowlege", "akc rotating the token"]),
        (Verb.UNACK, ["unakc", "unak"]),
        (Verb.HELP, ["hlep"]),
        (Verb.NOTE, ["note", "Note:", "ntoe rotated the key"]),
        (Verb.ASSIGN, ["assign", "assign this", "asign duty-b"]),
        (Verb.SILENCE, ["silence", "silence 2h", "silence 2 vendor", "silence 8d vendor", "silense 2h vendor"]),
        (Verb.SILENCE, ["silence until 9", "silence for 9 weeks, vendor"]),
        (Verb.DISMISS, ["dismis"]),
        (Verb.SNOOZE, ["snooze", "snooze 2", "snooze 2x", "snooze 0h", "snooze -2h", "snooze 8d", "snooze 2 months"]),
        (Verb.SNOOZE, ["snooze until 9", "snooze 2h 30", "snooze 1:30", "snooze an hour and a half", "snoze 2h"]),
        (Verb.SNOOZE, ["snooze while I look", "ack 2h", "ack for 2h", "mute 2h", f"snooze {'9' * 5000}h"]),
    ],
)
def test_a_mistyped_command_is_not_guessed_at(meant, texts):
    assert {text: parsed(text) for text in texts} == dict.fromkeys(texts, Command(meant, mistyped=True))


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "ok",
            "back",
            "ask",
            "act",
            "unpack",
            "hello",
            "thanks!",
            "👍",
            "ack?",
            "can someone ack this",
            "I will ack",
        ),
        *(
            "@colleague ack",
            "@colleague help",
            "help me find the log",
            "snooze is not needed",
            "snooze 2h?",
            "acks=all",
        ),
        *(
            "ack is not working?",
            "ack is not working",
            "ack wasn't me",
            "ack 2h?",
            "ack.py",
            "ack_deadline",
            "ack-timeout",
        ),
        *("noted", "notes are in the wiki", "note?", "none", "not yet", "note.txt", "assigned to duty-b", "since"),
        *("assign to whom?", "assigning it now", "assign does not work", "silence from the vendor", "silence 2h?"),
        *("silence for 2 hours now, is it dead?", "dismiss?", "dismiss that idea", "dismissed", "again", "silent"),
        *("> ack", "&gt; ack", ">>> ack", "```ack```", "```\nack\n```", "    ack", '"ack"', "Traceback:\nack"),
    ],
)
def test_conversation_and_quotations_are_no_commands(text):
    assert parsed(text) is None
