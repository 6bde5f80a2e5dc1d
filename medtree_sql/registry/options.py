"""Options of the commands that use a registry."""

from pydantic import Field

from medtree_sql.config import Options, SourceOptions


class RegistryOptions(Options):
    """How to reach a registry."""

    registry: str | None = Field(None, description="For Spark: the URL or SQLite file that keeps the registry.")
    password_env: str | None = Field(None, description=SourceOptions.model_fields["password_env"].description)
    wait: int = Field(30, ge=0, le=86_400, description="Seconds to wait for another publish or run, or a long query.")

    @property
    def source(self) -> SourceOptions:
        return SourceOptions.build({"password_env": self.password_env})
