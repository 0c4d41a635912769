import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { Session } from '../../src/cli/session.ts';

test('a signal in the middle of writing manifests ends the work, and none of them is printed', async () => {
  const [stdout, interrupt] = [new PassThrough(), new AbortController()];
  const session = new Session({ env: {}, stdout, stderr: new PassThrough(), signal: interrupt.signal });
  // Like a signal's handler, an immediate runs only when the event loop turns.
  const slow = {
    get kind() {
      setImmediate(() => interrupt.abort(new Error('interrupted')));
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60);
      return 'Slow';
    },
  };
  await expect(session.printObjects([slow, { kind: 'Next' }], {})).rejects.toThrow('interrupted');
  expect(stdout.read()).toBeNull();
});
