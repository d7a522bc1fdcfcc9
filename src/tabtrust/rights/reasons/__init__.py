"""The principal reasons for an adverse decision, as Regulation B asks."""
