"""Streams: what is counted and priced is pages, and events caught in time."""
