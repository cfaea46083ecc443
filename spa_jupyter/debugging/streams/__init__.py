"""A streaming query as an action that stays armed for its life."""
