"""The headers of every served page, which let it run and load nothing but our own files."""

CSP = "content-security-policy"
HEADERS = {
    CSP: "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
    "media-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; connect-src 'self'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
