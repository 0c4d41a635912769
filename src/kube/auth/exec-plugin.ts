import { spawn } from 'node:child_process';
import { isatty } from 'node:tty';
import { describeDuration, onAbort } from '../../base/clock.ts';
import { attempt, codeOf, messageOf, TrueupError } from '../../base/errors.ts';
import type { Environment } from '../../base/programs.ts';
import { stringAt } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import { readPem, type ClusterEntry, type ExecEntry } from './kubeconfig.ts';

const VERSIONS = ['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1'];
/** Time for a person to log in, in a browser or with a second factor. */
const LOGIN_TIMEOUT = 10 * 60_000;

/** Told once that a plugin has run for a sixth of its time. */
export type OnSlowPlugin = (command: string) => void;

export interface PluginContext {
  readonly env: Environment;
  readonly signal: AbortSignal;
  /** Applies unless somebody is at a terminal. */
  readonly timeout: number;
  readonly onSlow: OnSlowPlugin | undefined;
}

export interface IssuedCredentials {
  token: string | undefined;
  cert: string | undefined;
  key: string | undefined;
  expiresAt: number | undefined;
}

/** Runs a client-go credential plugin, which inherits standard error and a terminal's input to prompt for a login. */
export async function runExecPlugin(
  exec: ExecEntry,
  cluster: ClusterEntry,
  { env, signal, timeout, onSlow }: PluginContext,
): Promise<IssuedCredentials> {
  const { apiVersion = '', command = '', interactiveMode } = exec;
  const fail = (complaint: string, hint?: string): never => {
    throw new TrueupError({
      code: 'CredentialPluginFailed',
      message: `the credential plugin ${command} ${complaint}`,
      ...(hint && { hint }),
    });
  };
  if (!command) fail('has no command');
  if (!VERSIONS.includes(apiVersion)) fail(`has the apiVersion "${apiVersion}"`, `use ${VERSIONS.join(' or ')}`);
  const interactive = interactiveMode !== 'Never' && Boolean(process.stdin.isTTY);
  if (interactiveMode === 'Always' && !interactive) fail('needs a terminal, but standard input is not a terminal');

  // A plugin that reads no input may still show an address to log in at.
  const isAttended = interactive || isatty(2);
  // In a process group of its own, a plugin can be ended with all that it has started, but cannot use the terminal.
  const detached = !isAttended && process.platform !== 'win32';
  const spec = { interactive, ...(exec.provideClusterInfo && { cluster: clusterInfo(cluster) }) };
  const plugin = spawn(command, (exec.args ?? []).map(String), {
    env: {
      ...env,
      ...Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
    },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    detached,
  });
  let output = '';
  plugin.stdout.setEncoding('utf8').on('data', (chunk: string) => (output += chunk));
  const limit = isAttended ? LOGIN_TIMEOUT : timeout;
  const timers = [interactive ? undefined : setTimeout(() => onSlow?.(command), timeout / 6)];
  let forget = (): void => {};
  const status = await new Promise<number | string | null | undefined>((resolve, reject) => {
    // 'close' is not awaited, since it never comes while a process that the plugin started holds its output.
    const stop = (): void => {
      if (detached && plugin.pid) attempt(() => process.kill(-plugin.pid!, 'SIGKILL'));
      else plugin.kill();
      plugin.stdout.destroy();
      resolve(undefined);
    };
    timers.push(setTimeout(stop, limit));
    forget = onAbort(signal, stop);
    plugin.on('error', reject).on('close', (code, killedBy) => resolve(code ?? killedBy));
  })
    .catch((error: unknown) =>
      codeOf(error) === 'ENOENT'
        ? fail('was not found', exec.installHint?.trim() || 'install it, or add it to PATH')
        : fail(`could not be run: ${messageOf(error)}`),
    )
    .finally(() => {
      timers.forEach(clearTimeout);
      forget();
    });
  signal.throwIfAborted();
  if (status === undefined)
    fail(`did not finish in ${describeDuration(limit)}`, 'if it waits for a login, log in at a terminal first');
  if (status !== 0) fail(`failed with ${status}`);

  const answer = parseOutput(output);
  if (stringAt(answer, 'kind') !== 'ExecCredential') fail('did not print an ExecCredential');
  if (stringAt(answer, 'apiVersion') !== apiVersion)
    fail(`did not answer in ${apiVersion}, which the kubeconfig asks for`);
  const [token, cert, key, expiry] = ['token', 'clientCertificateData', 'clientKeyData', 'expirationTimestamp'].map(
    (field) => stringAt(answer, `status.${field}`) || undefined,
  );
  if (!token && !(cert && key)) fail('gave neither a token nor a certificate with its key');
  if (!cert !== !key) fail('gave only one of a certificate and its key');
  // Go prints a time that was never set as the year 1.
  const expiresAt = Date.parse(expiry ?? '');
  return { token, cert, key, expiresAt: expiresAt > 0 ? expiresAt : undefined };
}

function parseOutput(output: string): unknown {
  try {
    const [document] = parseDocuments(output, 'the credential plugin');
    return document?.value;
  } catch {
    return undefined;
  }
}

function clusterInfo(cluster: ClusterEntry): object {
  const authority = readPem(cluster['certificate-authority-data'], cluster['certificate-authority']);
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'],
    'certificate-authority-data': authority && Buffer.from(authority).toString('base64'),
    'proxy-url': cluster['proxy-url'],
    'disable-compression': cluster['disable-compression'],
    config: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null,
  };
}
