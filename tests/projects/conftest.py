import pytest

pytest.register_assert_rewrite("support", "users")

collect_ignore = ["samples"]
