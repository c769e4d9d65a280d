"""The textbook. It knows no plan and no layout."""
