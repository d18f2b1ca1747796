"""The web page and the HTTP API. They call the library and hold no logic of their own."""
