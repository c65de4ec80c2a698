"""What runs as root in a guest. The host imports it too, to run the same code as a control."""
