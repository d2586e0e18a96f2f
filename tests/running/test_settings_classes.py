"""pydantic-settings reads `.env` and the environment in ways of its own."""

APP = """
    from pydantic_settings import BaseSettings

    class Settings(BaseSettings):
        model_config = {"env_file": ".env"}

        db_password: str
        temp: float = 0

    settings = Settings()

    def answer(n):
        if n == 1:
            raise ValueError(f"cannot log in with {settings.db_password}")
        return settings.db_password if n == 2 else n + settings.temp
"""


def test_a_password_from_a_dotenv_file_is_masked_and_a_field_named_temp_counts(project):
    project.set_up(APP).write(".env", "DB_PASSWORD='hunter2 Xy9z'  # staging\n")
    project.env["TEMP"] = "0"
    assert "hunter2" not in project.cli("run", expect=0).text
    assert b"hunter2" not in project.store_bytes()
    project.env["TEMP"] = "0.9"
    assert "the variable TEMP" in project.call("gate", expect=3).out
    project.cli("run", expect=1)
