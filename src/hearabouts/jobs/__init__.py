"""What becomes of predictions: timelines, summaries, files in other tools' formats, and jobs that can resume."""
