// The admission webhooks of the controller's model: its certificate and its configuration, as they are damaged. The
// hook is for a kind that nothing writes, so the API server never calls it.

import { X509Certificate } from 'node:crypto';
import { attempt } from '../../../src/base/errors.ts';
import { CONFIGURATIONS } from '../../../src/compose/admission/webhooks.ts';
import { tolerate } from '../../../src/kube/api-error.ts';
import { NAMESPACES, SECRETS } from '../../../src/kube/resource.ts';
import { namespace } from '../objects.js';

export const WEBHOOK_SOURCE = `export const limits = defineAdmission({ name: 'limits', for: { apiVersion: 'v1', kind: 'LimitRange' }, validate() {} });`;

export async function trackWebhooks(context, t) {
  // Apart from the children, among which the Secret would count as a stray.
  const home = `${t.ns}-ops`;
  await t.client.create(NAMESPACES, namespace(home));
  const secret = [SECRETS, { namespace: home, name: 'hooks-webhook-certificate' }];
  const configuration = [CONFIGURATIONS.validate, { name: `hooks.${home}.trueup.dev` }];
  const remove = async ([resource, name]) => {
    const live = await t.client.get(resource, name);
    if (live) await t.client.delete(resource, { ...name, uid: live.metadata.uid }).catch(tolerate(409));
  };
  const patch = async (target, change) => void (await t.client.patch(...target, change).catch(tolerate(404)));
  context.onTestFinished(() => remove(configuration));

  return {
    flags: ['--webhook-listen 0 --webhook-service', `${home}/hooks`],
    read: () => Promise.all([secret, configuration].map((target) => t.client.get(...target))),
    differences([stored, registered]) {
      const served = attempt(() => new X509Certificate(atob(stored.data['tls.crt'])).toString());
      const [{ clientConfig, rules } = {}] = registered?.webhooks ?? [];
      return [
        !served && 'the Secret should have a certificate',
        !atob(clientConfig?.caBundle ?? '').includes(served) && 'the caBundle should have that certificate',
        rules?.[0].operations.join() !== 'CREATE,UPDATE' && 'the webhook should have its rule',
      ].filter(Boolean);
    },
    moves: {
      'lose the certificate': ({ chance }) =>
        chance(50) ? remove(secret) : patch(secret, { data: { 'tls.crt': btoa('junk') } }),
      'delete the webhook configuration': () => remove(configuration),
      'edit the webhook configuration': ({ pick }) =>
        patch(configuration, [
          pick([
            { op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: btoa('junk') },
            { op: 'add', path: '/webhooks/0/rules/0/operations', value: ['CREATE'] },
          ]),
        ]),
    },
  };
}
