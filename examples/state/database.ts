// An operator whose work cannot be declared again. Its "cloud" is a folder, with a file for each database.
//
//   CLOUD=/tmp/cloud trueup controller -f database.ts --context old
//   CLOUD=/tmp/cloud trueup controller -f database.ts --context new
//   trueup state move dbs -n default --kind Database --context old --to new --delete-source

import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineController } from 'trueup/controller';
import { z } from 'zod';

const cloud = process.env.CLOUD ?? 'cloud';

function allocate(password: string): string {
  const id = `db-${randomUUID()}`;
  mkdirSync(cloud, { recursive: true });
  writeFileSync(join(cloud, id), password);
  return id;
}

export default defineController({
  parent: {
    apiVersion: 'example.com/v1',
    kind: 'Database',
    spec: z.object({ gigabytes: z.int().min(1) }),
    status: z.object({ id: z.string().regex(/^db-[\w-]+$/) }),
  },
  children: { secrets: { apiVersion: 'v1', kind: 'Secret' } },
  sync({ parent, children }) {
    const { name } = parent.metadata;
    const password = children.secrets[name]?.data?.password ?? btoa(randomUUID());
    return {
      status: { id: parent.status?.id ?? allocate(password) },
      children: [{ apiVersion: 'v1', kind: 'Secret', metadata: { name }, data: { password } }],
    };
  },
  finalize({ parent }) {
    if (parent.status?.id) rmSync(join(cloud, parent.status.id), { force: true });
    return { children: [], finalized: true };
  },
});
