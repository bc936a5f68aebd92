from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.model.definitions import MASK
from adfdocs.read.redaction import value_finders
from adfdocs.read.redaction.names import NameCategory, classify_name
from adfdocs.read.redaction.packages import find_package_credentials
from adfdocs.read.redaction.patterns import find_credentials
from adfdocs.read.redaction.text import mask_text, mask_value, redact_text
from adfdocs.read.redaction.variables import find_script_credentials

# § marks the position of the credential.
CREDENTIAL_TEMPLATES = r"""
Server=s;Database=d;User ID=u;Password=§;Encrypt=True
Pwd=§;Server=s
Server=s; Password = §
DefaultEndpointsProtocol=https;AccountName=a;AccountKey=§;EndpointSuffix=core.windows.net
Endpoint=sb://a.servicebus.windows.net/;SharedAccessKeyName=Root;SharedAccessKey=§
jdbc:sqlserver://s:1433;user=u;password=§;encrypt=true
jdbc:oracle:thin:scott/§@host:1521/orcl
mongodb://user:§@host:27017/db
https://a.example/x?sv=2024&sig=§&sp=r
https://f.azurewebsites.net/api/x?code=§
https://a.example/x?api_key=§
https://f.azurewebsites.net/api/run?code=§
https://hooks.slack.com/services/§
grant_type=client_credentials&client_id=a&client_secret=§&scope=x
client_secret=§&client_id=a
{"user": "u", "password": "§"}
{\"clientSecret\":\"§\"}
Authorization: Bearer §
headers = {"Authorization": "Bearer §"}
x-api-key: §
Log in with password: §
<login><password>§</password></login>
CREATE LOGIN etl WITH PASSWORD = N'§', CHECK_POLICY = OFF
CREATE DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'SHARED ACCESS SIGNATURE', SECRET = '§'
EXEC('COPY INTO t FROM ''x'' WITH (CREDENTIAL = (SECRET = ''§''))')
DECLARE @password NVARCHAR(50) = N'§'
EXEC sp_addlinkedsrvlogin @rmtuser = 'u', @rmtpassword = '§'
SELECT * FROM OPENROWSET('SQLNCLI', 'Server=s;Uid=u;Pwd=§;', 'SELECT 1')
SELECT DECRYPTBYPASSPHRASE('§', card) FROM t
CREATE USER etl IDENTIFIED BY §;
ALTER ROLE etl WITH PASSWORD '§'
COPY INTO t FROM 's3://b' CREDENTIALS = (AWS_KEY_ID = 'a' AWS_SECRET_KEY = '§')
COPY t FROM 's3://b' ACCESS_KEY_ID 'a' SECRET_ACCESS_KEY '§'
call(store: 'restservice', headers: ['x-api-key' -> '§']) ~> Call
parameters{ apiToken as string ('§') }
Web.Contents(url, [Headers = [#"x-api-key" = "§"]])
df.write.option("password", "§").save()
spark.conf.set("fs.azure.account.key.lake.dfs.core.windows.net", "§")
spark.conf.set(f"fs.azure.account.key.{lake}.dfs.core.windows.net", "§")
spark.conf.set("fs.azure.account.key." + lake + ".dfs.core.windows.net", "§")
os.environ["API_TOKEN"] = '§'
val password: String = "§"
run.exe --client-secret § --verbose
sqlcmd -S s -U u -P § -Q x
bcp t out f -Uu -P§ -c
mysql -uroot -p§ sales
sshpass -p § sftp host
net use z: \\host\share /user:u § /persistent:no
net use z: \\host\share § /user:u
ConvertTo-SecureString -String '§' -AsPlainText -Force
EXEC sp_addlinkedsrvlogin 'erp', 'false', NULL, 'u', N'§'
{"Kennwort": "§"}
@concat('Server=', pipeline().parameters.s, ';Password=', '§', ';')
@concat('{"password":"§","day":"', utcNow(), '"}')
@concat('CREATE USER u WITH PASSWORD = ''§''')
@json('{"token": "§"}')
@replace('https://a.example/{x}?sig=§', '{x}', item().name)
@if(equals(item().a, 'b'), 'Bearer §', 'none')
https://a.example/@{item().path}?sig=§&day=@{utcNow('yyyy')}
""".strip().splitlines()
HARMLESS_TEXTS = r"""
SELECT password, token, secret_key FROM users WHERE password = pwd AND key = 'region'
UPDATE u SET password = s.password, token = '' , code = 'GB' FROM s; SELECT 'x'
UPDATE t SET a=1;token=s.token
sqlcmd -S s -E -p -i load.sql
mysql -u root -p sales --port 3306
net use z: \\host\share /user:u /persistent:no
ConvertTo-SecureString "$env:X" -AsPlainText
MERGE t USING s ON t.token=s.token WHEN MATCHED THEN UPDATE SET password=s.password;
SELECT a AS [password], b 'token', 'password' AS kind, "t"."pwd" = "s"."pwd" FROM t
SELECT 'Password=' + @password + ';Server=' + @s
SET @sql = 'CREATE USER u WITH PASSWORD = ''' + @pwd + ''''
CREATE LOGIN u WITH PASSWORD = '$(LoginPassword)'
--password reset requests, identified by their id
@Stage2Only bit = NULL, --Pass @Stage2Only=1 to skip the rest
--Pass @Stage2Only=1 to skip the rest
derive(password = sha2(256, pwd), tokenCount = '3', keys: ['password']) ~> Hash
Table.RenameColumns(Source, {{"password", "pwd"}, {"token", "code"}})
df.select("password", "token").withColumnRenamed("secret", "hidden")
password = dbutils.secrets.get(scope="kv", key="sql-password")
url = f"jdbc:sqlserver://s;user={user};password={password};"
x = 1; token = fetch()
headers = {"Authorization": f"Bearer {token}", "x-api-key": "{}".format(key), "Proxy-Authorization": "Basic " + x}
def call(cookie: Cookie, password: Optional[str], token: String = None): pass
CLIENT_SECRET = "CLIENT_SECRET"; TOKEN_SOURCE = "cache"; NAME_PAT = "[a-z]+"
secret_name = "sql-password"
abfss://raw@lake.dfs.core.windows.net/keys/a:b@c
https://a.example:443/x?code=GB&key=customer_id&pageToken=2
{"partitionKey": "a1b2c3d4e5f6a7b8c9d0", "token_type": "Bearer", "secretName": "pw"}
Uses a Bearer token with Basic authentication.
@concat('Bearer ', activity('Get token').output.access_token)
@concat('Password=', variables('password'), ';Server=', pipeline().parameters['server'])
@{concat('Authorization: Bearer ', activity('Token').output.value)}
Server=s;Password=@{linkedService().password};Database=d
@concat('client_secret=', if(equals(item().env, 'production-europe-1'), item().a, item().b))
""".strip().splitlines()


@pytest.mark.parametrize("template", CREDENTIAL_TEMPLATES)
def test_mask_value_masks_only_the_credential(template):
    result = mask_value(template.replace("§", "Zq8-hunter2-x9Lk3Tt0"))
    assert result.text == template.replace("§", MASK)
    assert result.secret_offsets
    assert mask_value(result.text)[:2] == (result.text, [])


def test_mask_text_masks_multiline_connection_string():
    assert mask_text("Server=s;\n  Password=hunter2;\n").text == f"Server=s;\n  Password={MASK};\n"


def test_mask_text_masks_password_in_prose():
    assert mask_text("-- user: etl, password: Summer2024").text == f"-- user: etl, password: {MASK}"


@pytest.mark.parametrize("text", HARMLESS_TEXTS)
def test_mask_value_preserves_harmless_text(text):
    assert mask_value(text).text == text


@pytest.mark.parametrize(
    "token",
    [
        "eyJhbGciOiJ9.eyJzdWIiOiIx.c2ln",
        "dapi" + "0a" * 16,
        "Ab1/" * 21 + "Ab==",
        "abc8Q~" + "x1" * 17,
        "ghp_" + "a1" * 18,
    ],
)
def test_mask_text_recognizes_token_by_pattern(token):
    assert mask_text(f"x = '{token}'").text == f"x = '{MASK}'"


@pytest.mark.parametrize("password", ["a b", "it's", '"a;b"', "{a;b}", "a(b)c", "$ecret", "a;b", "p@ss<w>", "a;b c=d"])
def test_connection_string_keeps_other_settings_for_any_password(password):
    text = mask_value(
        f"Data Source=s,1433;Password={password};Initial Catalog=d", value_finders.find_connection_string_spans
    ).text
    assert (
        text.replace(f";{MASK}", "").replace(f";b c={MASK}", "")
        == f"Data Source=s,1433;Password={MASK};Initial Catalog=d"
    )


@pytest.mark.parametrize("value", ["<password>", "***", "REDACTED", "#{password}#", "your-password-here"])
def test_dummy_value_is_not_reported(value):
    assert mask_value(value, value_finders.find_credential_spans).secret_offsets == []


@pytest.mark.parametrize(
    ("expected_category", "names"),
    [
        (
            NameCategory.CREDENTIAL,
            "ftpPassword PWD db_pass client_secret x-functions-key Ocp-Apim-Subscription-Key sasToken",
        ),
        (
            NameCategory.CREDENTIAL,
            "APIKEY password_prod passwordDb Authorization servicePrincipalKey dbtapitoken CM.dw.Password",
        ),
        (NameCategory.AMBIGUOUS, "acsKey key primaryKey code"),
        (
            NameCategory.HARMLESS,
            "secretName partitionKey tokenCount keyColumns keyVaultUrl tokenEndpoint continuationToken",
        ),
        (NameCategory.HARMLESS, "passwordColumn useToken authenticationType PasswordKeyVaultSecretName privateKeyPath"),
        (NameCategory.UNKNOWN, "passenger bypass author compass tokenizer secretary keyspace countryCode"),
    ],
)
def test_classify_name_returns_category(expected_category, names):
    assert {name: classify_name(name) for name in names.split()} == dict.fromkeys(names.split(), expected_category)


def test_masked_package_stays_well_formed():
    package = """<DTS:Executable xmlns:DTS="d" xmlns:SSIS="s">
      <DTS:ConnectionManager DTS:ConnectionString="Data Source=s;Password=§&amp;§;Initial Catalog=d;" DTS:Retain="1">
        <DTS:Password DTS:Name="Password" Sensitive="1">§</DTS:Password></DTS:ConnectionManager>
      <DTS:ConnectionManager DTS:ConnectionString="Data Source=s;Password=&quot;§;§&quot;;" DTS:ServerPassword="§"/>
      <DTS:Variable DTS:ObjectName="FtpPassword"><DTS:VariableValue DTS:Type="8">§</DTS:VariableValue></DTS:Variable>
      <DTS:Variable DTS:ObjectName="Table"><DTS:VariableValue>dbo.orders</DTS:VariableValue></DTS:Variable>
      <SSIS:Parameter SSIS:Name="Handshake"><SSIS:Properties><SSIS:Property SSIS:Name="Sensitive">1</SSIS:Property>
        <SSIS:Property SSIS:Name="Value">§</SSIS:Property></SSIS:Properties></SSIS:Parameter>
      <task sql="CREATE USER u WITH PASSWORD = '§'&#xA;GO"/>
      <outputColumn name="password" externalMetadataColumnId="x"/><property name="SqlCommand">SELECT password</property>
    </DTS:Executable>"""
    text = mask_text(package.replace("§", "hunter2"), find_package_credentials).text
    assert "hunter2" not in text
    assert len(list(ElementTree.fromstring(text).iter())) == len(list(ElementTree.fromstring(package).iter()))
    for preserved_text in (
        "Data Source=s;",
        ";Initial Catalog=d;",
        "dbo.orders",
        'name="password"',
        "SELECT password",
        "&#xA;GO",
    ):
        assert preserved_text in text


TEXT_FRAGMENTS = [
    "password",
    "Pwd",
    "sig",
    "Bearer ",
    "://",
    "x1",
    "Server",
    "@{",
    "concat(",
    "item()",
    *"=;'\"&?:@,(){}\\ \n",
]
TEXTS = st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=25).map("".join)
FINDERS = [
    find_credentials,
    find_script_credentials,
    find_package_credentials,
    value_finders.find_credential_spans,
    value_finders.find_connection_string_spans,
    value_finders.find_secure_value_spans,
    value_finders.find_address_spans,
]


@given(TEXTS, st.sampled_from(FINDERS), st.sampled_from(["", "@concat("]))
def test_masking_only_replaces_substrings_with_masks(text, finder, prefix):
    remaining_text = prefix + text
    for preserved_text in mask_value(remaining_text, finder).text.split(MASK):
        remaining_text = remaining_text[remaining_text.index(preserved_text) + len(preserved_text) :]


@given(st.lists(TEXTS, min_size=1, max_size=3), st.sampled_from(FINDERS))
def test_masking_preserves_expression_syntax(literals, finder):
    def strip_literals(text):
        return "".join(text.split("'")[::2])

    text = "@concat({})".format(", item().a, ".join("'{}'".format(literal.replace("'", "''")) for literal in literals))
    assert strip_literals(mask_value(text, finder).text) == strip_literals(text)


def test_redact_text_masks_short_key_in_query_string():
    assert redact_text("items?key=Zq7x9KfLm7Tt&n=1") == "items?key=**********&n=1"
