"""What a workspace keeps and how it decides, with no HTTP: the server and `admin` share it."""
