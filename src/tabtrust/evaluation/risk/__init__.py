"""What a released table gives away: attacks on real people, checked against a holdout."""
