"""Finding a site's images, without decoding any."""
