"""What protects patients beyond keeping their images at the site."""
