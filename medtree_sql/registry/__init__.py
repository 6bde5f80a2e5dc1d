"""Model versions kept in the database, and the views that put them into service."""
