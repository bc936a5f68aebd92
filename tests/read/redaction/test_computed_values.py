"""Credentials that reach their name or use indirectly are masked, whatever the password looks like."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.model.definitions import MASK, MASK_PLACEHOLDER, CodeFile
from adfdocs.read.redaction.code_files import redact_code_files
from adfdocs.read.redaction.patterns import can_contain_credentials
from adfdocs.read.redaction.result_literals import find_result_literals
from adfdocs.read.redaction.text import redact_text

# § marks the position of the credential, and ¶ a line break.
SQL_TEMPLATES = r"""
INSERT l (login, password) SELECT login, CASE WHEN env = 'production' THEN '§' END FROM s
INSERT l (login, password) VALUES ('loader', HASHBYTES('SHA2_256', '§'))
INSERT l (login, password) SELECT a, ISNULL (pwd, '§') FROM s
UPDATE l SET password = COALESCE(password, '§'), region = 'europe'
SELECT CASE env WHEN 'production' THEN '§' END AS [password] FROM s
SELECT CAST('§' AS varchar(50)) AS ftp_password
SELECT a, '§' ftp_password
SET @password = IIF(@env IN ('production', 'staging'), '§', NULL)
DECLARE @password varbinary(50) = CONVERT(varbinary(50), '§')
EXEC sp_setapprole 'reports', '§'
EXEC sp_OAMethod @o, 'open', NULL, 'GET', @url, 'false', 'loader', '§'
SELECT dblink_connect('host=h password=§')
""".strip().splitlines()
PYTHON_TEMPLATES = r"""
(host, password, user) = (get_host(a, b), "§", "loader")
password = "§" if env == "production" else None
password = None if env == "production" else "§"
password = os.environ.get("DB_LOGIN") or "§"
password = os.getenv("DB_LOGIN", "§")¶table = "orders"
password: Optional[str] = "§"
password = (¶    "§"¶)
password = \¶    "§"
passwords = {"dev": None, "production": "§"}
df.withColumn("api_password", lit("§"))
df.select(lit("§").alias("password"))
url = "postgresql://etl:%s@h/db" % quote_plus("§")
url = f"postgresql://etl:{quote_plus('§')}@h/db"
url = "postgresql://etl:" + urllib.parse.quote("§") + "@h/db"
url = "Server=s;Uid={};Pwd={}".format("loader", "§")
x = quote_plus("§")¶url = f"postgresql://etl:{x}@h/db"
x = "§"¶url = f"postgresql://etl:{quote_plus(x)}@h/db"
c = {"t": "orders", "p": "§"}¶other = {"p": "partition"}¶connect(password=c["p"])
self.p = "§"¶connect(password=self.p)
""".strip().splitlines()
TEXT_TEMPLATES = r"""
Legacy ERP. Log in as scott / §.
Temporary creds until the vault is ready: etl / §
-- sa / §
user etl, pw §
The password is "§"
User: etl  Pass: §
https://a.example/x?u=etl&p=§
pscp -pw § a b
""".strip().splitlines()
HARMLESS_CODE = r"""
password = config.get("database", "db_password")
password = dbutils.secrets.get("scope1", "erp-login")
password = row["encrypted_value"]
token = "Bearer " + response["access_token"]
token = response.get("access_token")
credentials = {"account": "acmelake", "container": "landing"}
user, password = line.split("::::::")
df.withColumn("password", col("legacy_value"))
df.select(col("legacy_value").alias("password"))
SELECT CASE WHEN status = 'expired' THEN pwd END AS password, 'europe' AS region FROM s
SELECT CASE WHEN a = 1 THEN 'Unknown' END AS AccountKey FROM s
SELECT JSON_VALUE(body, '$.password') AS password FROM s
UPDATE u SET password = NULL WHERE status = 'expired'
# Log in with Google / Microsoft
# Credentials: key / secret
url = "https://a.example/x?user=etl&p=2"
""".strip().splitlines()


def redact_code(text, language):
    code_file = CodeFile(name="a", file="a", language=language, text=text)
    redact_code_files([code_file], [])
    return code_file.text


@pytest.mark.parametrize("password", ["quietmeadow", "Quiet-Meadow-42", "Qu!et#41"])
@pytest.mark.parametrize(
    ("language", "template"),
    [("sql", template) for template in SQL_TEMPLATES] + [("notebook", template) for template in PYTHON_TEMPLATES],
)
def test_only_the_credential_is_masked_in_code(language, template, password):
    template = template.replace("¶", "\n")
    assert redact_code(template.replace("§", password), language) == template.replace("§", MASK_PLACEHOLDER)


@pytest.mark.parametrize("password", ["Quiet-Meadow-42", "Qu!et#41", "qu1et_meadow"])
@pytest.mark.parametrize("template", TEXT_TEMPLATES)
def test_only_the_credential_is_masked_in_text(template, password):
    text = template.replace("§", password)
    assert can_contain_credentials(text)
    assert redact_text(text) == template.replace("§", MASK)


@pytest.mark.parametrize("target", ["user, pw", "credentials"])
def test_second_item_of_login_tuple_is_masked(target):
    assert redact_text(f'{target} = ("loader", "quietmeadow")').endswith(f', "{MASK}")')


def test_key_option_is_masked_only_with_password_like_value():
    assert redact_text("tool -k Tulip77garden -k customer_id") == f"tool -k {MASK} -k customer_id"


@pytest.mark.parametrize("text", HARMLESS_CODE)
def test_operands_and_names_are_not_masked(text):
    assert redact_code(text, "sql" if text.startswith(("SELECT", "UPDATE")) else "notebook") == text


@given(st.lists(st.sampled_from([*"()[]{},'\"\n\\ ", "'literal'", "case ", " end", " then ", "isnull(", " or "])))
def test_result_literals_are_enclosed_in_quotes(fragments):
    text = "".join(fragments)
    assert all(text[span.start - 1] == text[span.end] in "'\"" for span in find_result_literals(text, 0, len(text)))
