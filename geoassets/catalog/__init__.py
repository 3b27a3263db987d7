"""Places as travellers meet them: their opening hours, and the city's local time and public holidays."""
