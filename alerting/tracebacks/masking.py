from exporter.masking import mask_secrets as mask_secrets
