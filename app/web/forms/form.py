"""A form's fields, as they were sent or as they are to be shown."""


class Form(dict[str, str]):
    """A box that is not ticked is absent."""

    def typed(self, field: str) -> str:
        return self.get(field, "").strip()
