"""The rules on which data may be shown or exported outside the data directory. See `docs/privacy.md`."""
