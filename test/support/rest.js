import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';

/**
 * Plain requests to a sandbox's first cluster, with none of trueup's code. Resolves to the body of the answer, or to
 * undefined for a status that is `tolerated`. A PATCH is a merge patch.
 */
export function restClient(sandbox) {
  const { clusters, users } = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8'));
  const [{ name, cluster }] = clusters;
  const { user } = users.find((one) => one.name === name);
  const ca = Buffer.from(cluster['certificate-authority-data'], 'base64');
  return async (method, path, { body, tolerated } = {}) => {
    const headers = {
      authorization: `Bearer ${user.token}`,
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'user-agent': 'tester',
    };
    const sent = request(`${cluster.server}${path}`, { method, headers, ca }).end(JSON.stringify(body));
    const [response] = await once(sent, 'response');
    const answer = await text(response);
    if (response.statusCode === tolerated) return undefined;
    if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${answer}`);
    return JSON.parse(answer);
  };
}
