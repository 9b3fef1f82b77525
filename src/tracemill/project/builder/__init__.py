"""What the event-log builder does apart from its pages: uploads, guesses, previews, and saving a draft."""
