"""A server whose tools fail inside real libraries: clinic.py [instrument | PORT]."""

import logging
import sqlite3
import subprocess
import sys
from functools import wraps

import pydantic
import requests
import sqlalchemy
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from playwright.async_api import Error as BrowserError
from playwright.async_api import async_playwright

import mcpsight

server = MCPServer("clinic", log_level="CRITICAL")
log = logging.getLogger("clinic")
log.setLevel("INFO")
log.propagate = False
state = {}
ROW = ("Josephine Vantongeren", "seropositive")


def tool(function):
    """The SDK withholds an exception's text. Many servers pass it on, as this one does."""

    @wraps(function)
    def passing_errors_on(**arguments):
        try:
            return function(**arguments)
        except Exception as error:
            raise ToolError(str(error)) from error

    return server.tool()(passing_errors_on)


@tool
def remember(config: dict) -> str:
    state.update(config)
    return "done"


@tool
def find_patient() -> dict:
    state["patient"] = {"name": "Đặng Thị Hồng", "alias": "王小明", "balance": 48213.5}
    return state["patient"]


@tool
def bill() -> str:
    patient = state["patient"]
    raise ValueError(f"Cannot bill {patient['name']} {patient['balance']:,.2f}: 找不到{patient['alias']}的记录")


@tool
def reconnect() -> str:
    raise PermissionError(f"login refused for {state['db']['user']} with {state['db']['password']}")


@tool
def query(sql: str) -> str:
    return str(sqlite3.connect(":memory:").execute(sql).fetchall())


@tool
def insert() -> str:
    log.info("found %s", ROW)
    log.info(f"admitting {ROW[0]} as {ROW[1]}")
    with sqlalchemy.create_engine("sqlite://").begin() as database:
        database.exec_driver_sql("CREATE TABLE patients (name UNIQUE, result)")
        for _ in range(2):
            database.exec_driver_sql("INSERT INTO patients VALUES (?, ?)", ROW)
    return "done"


@tool
def notify(port: int) -> str:
    with requests.Session() as http:
        http.trust_env = False
        return http.post(f"http://127.0.0.1:{port}/services/T000/B000/hookpath?who=Vantongeren").text


@tool
def backup() -> str:
    subprocess.run([sys.executable, "-c", "exit(3)", "--pw", "Xylophone&7", "/Users/vantongeren/a b"], check=True)
    return "done"


@tool
def validate() -> str:
    return str(pydantic.create_model("Patient", born=int)(born=ROW[0]))


@server.tool()
async def click(chromium: str) -> str:
    async with async_playwright() as playwright:
        page = await (await playwright.chromium.launch(executable_path=chromium)).new_page()
        await page.set_content(f'<p title="{state["typed"]}">{ROW[0]}</p><p>{ROW[1]}</p>')
        try:
            await page.click("p", strict=True, timeout=60_000)
        except BrowserError as error:
            raise ToolError(str(error)) from error
    return "done"


if sys.argv[1:] == ["instrument"]:
    mcpsight.instrument(server, logs=True)
if sys.argv[-1].isdigit():
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[-1]))
else:
    server.run()
