"""A run or a comparison as one offline HTML file."""
