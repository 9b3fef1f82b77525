"""The kinds of pipeline. Each owns its settings and its SQL, and stages tables into the run that it is handed."""
