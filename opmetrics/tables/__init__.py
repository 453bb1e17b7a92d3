"""From storage to typed, validated and paired rows."""
