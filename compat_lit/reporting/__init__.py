"""Results for people: tables, figures, reports and sweeps."""
