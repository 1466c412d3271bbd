class Refusal(Exception):
    """Why a subscription is not registered.

    Answer with both `status` and `body`: Hive Router reads only the one, Hive Gateway the other.
    """

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    @property
    def extensions(self) -> dict[str, object]:
        """graphql-core copies these into the error of a resolver that raises this."""
        return {"code": self.code}

    @property
    def body(self) -> dict[str, object]:
        return {"errors": [{"message": str(self), "extensions": self.extensions}]}
