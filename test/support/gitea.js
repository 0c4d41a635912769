// A real Gitea for one test. It listens on a socket behind a port of the test's, and calls out only to loopback.

import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer, request as httpRequest } from 'node:http';
import { userInfo } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { inject } from 'vitest';
import { ok } from './fixture.js';
import { eventually, run, scratchFolder } from './process.js';

const PASSWORD = 'only-for-this-test';

const configOf = (folder, url) => `
RUN_USER = ${userInfo().username}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = ${folder}
[server]
PROTOCOL = http+unix
HTTP_ADDR = ${folder}/socket
ROOT_URL = ${url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = ${folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = warn
${['actions', 'cron', 'cron.update_checker', 'oauth2', 'packages'].map((name) => `[${name}]\nENABLED = false`).join('\n')}
`;

/** `admin` is its administrator. `requests` has each request's method, path and token. */
export async function startGitea(context) {
  const { folder, write } = scratchFolder(context);
  const [socketPath, requests] = [join(folder, 'socket'), []];
  const front = createServer((request, response) => {
    const { method, url: path, headers } = request;
    const record = { method, path, token: headers.authorization?.split(' ')[1], isAnswered: false };
    requests.push(record);
    response.on('finish', () => (record.isAnswered = true));
    const forwarded = httpRequest({ socketPath, method, path, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(forwarded.on('error', () => response.destroy()));
  });
  await once(front.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => front.close().closeAllConnections());
  const url = `http://127.0.0.1:${front.address().port}`;

  write({ 'app.ini': configOf(folder, url) });
  const program = inject('tools').gitea;
  const env = {
    HOME: folder,
    PATH: [dirname(program), process.env.PATH].join(delimiter),
    GITEA_I_AM_BEING_UNSAFE_RUNNING_AS_ROOT: 'true',
  };
  const gitea = (args) => run(program, [...args.split(' '), '--config', join(folder, 'app.ini')], { cwd: folder, env });
  const running = gitea('web');
  context.onTestFinished(() => (running.child.kill('SIGKILL'), running));
  await eventually(() => {
    if (running.child.exitCode !== null) throw new Error(`Gitea has ended:\n${running.output()}`);
    return existsSync(socketPath);
  });

  const call = (authorization) => async (method, path, body) => {
    const headers = { authorization, 'content-type': 'application/json' };
    const response = await fetch(`${url}/api/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return text ? JSON.parse(text) : undefined;
  };
  const tokenFor = async (name, scopes) => {
    const login = call(`Basic ${btoa(`${name}:${PASSWORD}`)}`);
    const { sha1: token } = await login('POST', `/users/${name}/tokens`, { name: 'test', scopes });
    return { name, token, api: call(`token ${token}`) };
  };
  ok(await gitea(`admin user create --admin --username owner --email owner@example.com --password ${PASSWORD}`));
  const admin = await tokenFor('owner', ['all']);
  const addUser = async (username, scopes = ['all']) => {
    const user = { username, email: `${username}@example.com`, password: PASSWORD, must_change_password: false };
    await admin.api('POST', '/admin/users', user);
    return tokenFor(username, scopes);
  };
  return { url, requests, admin, addUser };
}
