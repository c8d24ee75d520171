"""The JSON API, one router a view. Handlers that compute are plain functions, which run off the event loop."""
