"""`icl-runs`: listing, showing, removing, importing, merging and exporting what a store holds."""
