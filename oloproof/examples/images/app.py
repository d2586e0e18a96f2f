"""Stands in for a vision model: it names the colour of a plain PNG from its first pixel."""

import zlib


def name_colour(case):
    png = case["photo"].read_bytes()  # it also has .path, .media_type and .data_url()
    pixels = zlib.decompressobj().decompress(png.partition(b"IDAT")[2])
    strengths = dict(zip(("red", "green", "blue"), pixels[1:4], strict=True))
    return max(strengths, key=strengths.get)
