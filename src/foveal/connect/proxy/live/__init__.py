"""What the live page and `foveal status` show, and what the user asks for there. Only pins are stored.

`rows` lists the texts in a view, `watched` follows one conversation, `board` holds the newest few, and `routes` serves
them to whoever has the token.
"""
