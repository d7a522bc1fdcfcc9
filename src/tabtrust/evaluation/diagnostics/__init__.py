"""What would mislead the user of a release, each checked against chance."""
