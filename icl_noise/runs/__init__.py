"""`icl-runs`: listing, showing, removing and exporting what a store holds."""
