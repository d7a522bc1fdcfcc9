"""The dossier: one system's evidence, held against thresholds that were fixed beforehand."""
