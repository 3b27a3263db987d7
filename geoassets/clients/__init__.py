"""Call web services through one HTTP client, with rate limits and retries."""
