"""A run or a comparison as one offline HTML file."""

from oloproof.web.offline import framed, page

__all__ = ["framed", "page"]
