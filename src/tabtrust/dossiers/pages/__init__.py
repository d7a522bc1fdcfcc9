"""What a dossier's own pages say."""
