"""Provider formats, to and from frozen typed values."""
