"""The record: event types, content digests, the hash chain and its storage."""
