"""What both packages stand on: errors, settings, files, the command line and the device."""
