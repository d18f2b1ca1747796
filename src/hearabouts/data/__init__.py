"""From folders, tables and known data sets to clips, their audio and their splits."""
