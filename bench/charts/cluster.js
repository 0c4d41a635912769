// A sandbox for one tool, which knows from its audit log what that tool has written.

import { createReadStream, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { startSandbox } from '../../scripts/support/sandbox.js';
import { timed } from '../measure.js';
import { bareClient } from '../service.js';

/** No container runs in a sandbox, so a chart's own webhooks would block either tool. */
export const NO_WEBHOOKS = '--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook';

const WRITES = { users: ['admin'], verbs: ['create', 'update', 'patch', 'delete', 'deletecollection'] };
const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  omitManagedFields: true,
  rules: [
    // Reviews are questions, though they are sent as creations.
    { level: 'None', resources: [{ group: 'authorization.k8s.io' }, { group: 'authentication.k8s.io' }] },
    { level: 'Metadata', ...WRITES, resources: [{ group: 'apiextensions.k8s.io' }] },
    // The response shows a hook that is gone by the end of the command.
    { level: 'RequestResponse', ...WRITES },
    { level: 'None' },
  ],
};

function writeOf({ verb, objectRef, responseStatus, responseObject: object }) {
  const { apiGroup, apiVersion, resource, namespace, name = object?.metadata?.name } = objectRef;
  const api = apiGroup ? `/apis/${apiGroup}/${apiVersion}` : `/api/${apiVersion}`;
  const scope = namespace && resource !== 'namespaces' ? `/namespaces/${namespace}` : '';
  return {
    verb: responseStatus.code === 201 ? 'create' : verb,
    path: `${api}${scope}/${resource}/${name}`,
    resource,
    object,
    isRecord: /^(secrets|leases)$/.test(resource) && /^(trueup|sh\.helm\.release)\./.test(name),
  };
}

/** Once its CRD is gone, the answer about an object is not JSON. */
function ignoreNotFound(error) {
  if (!(error instanceof SyntaxError) && !/not found|could not find/.test(error.message)) throw error;
}

export async function startCluster() {
  const sandbox = await startSandbox({
    apiServerArgs: (folder) => {
      writeFileSync(join(folder, 'audit.json'), JSON.stringify(AUDIT_POLICY));
      return [
        NO_WEBHOOKS,
        `--audit-policy-file=${join(folder, 'audit.json')}`,
        `--audit-log-path=${join(folder, 'audit.log')}`,
        '--audit-log-maxsize=10000',
      ];
    },
  });
  const log = join(sandbox.folder, 'audit.log');
  /** The paths of all that was written since the last `clean`, except the tools' records. */
  const written = new Set();

  /** The server closes a connection that is idle, so each batch has its own. */
  async function send(method, paths) {
    const client = bareClient(sandbox);
    const query = method === 'DELETE' ? '?propagationPolicy=Background' : '';
    try {
      const answers = [];
      for (const path of paths) answers.push(await client.send(method, path + query).catch(ignoreNotFound));
      return answers.filter(Boolean);
    } finally {
      client.close();
    }
  }

  return {
    ...sandbox,
    written,
    get: (paths) => send('GET', paths),

    /** The command's result, with the writes that the server accepted, in order. */
    async run(command, env) {
      const start = statSync(log).size;
      const result = await timed(command, { ...sandbox.env, ...env });
      await sleep(200);
      const writes = (await text(createReadStream(log, { start })))
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line))
        .filter(({ requestURI, responseStatus }) => responseStatus.code < 300 && !requestURI.includes('dryRun'))
        .sort((a, b) => a.requestReceivedTimestamp.localeCompare(b.requestReceivedTimestamp))
        .map(writeOf);
      for (const { path, isRecord } of writes) if (!isRecord) written.add(path);
      return { ...result, writes };
    },

    /** Namespaces and claims take seconds to go, and are in nobody's way, so they are not awaited. */
    async clean() {
      await send('DELETE', [...written].reverse());
      const left = [...written].filter(
        (path) => !/^\/api\/v1\/namespaces\/[^/]+(\/persistentvolumeclaims\/.+)?$/.test(path),
      );
      // Kubernetes may create an aggregated ClusterRole again, so what is left is deleted until it stays away.
      for (const deadline = Date.now() + 60_000; (await send('DELETE', left)).length > 0; await sleep(500))
        if (Date.now() > deadline) throw new Error('the objects of the last chart did not go away');
      written.clear();
    },
  };
}
