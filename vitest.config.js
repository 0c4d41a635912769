import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    testTimeout: 120_000,
    hookTimeout: 180_000,
    // Most of a test is spent waiting for the control plane.
    maxWorkers: 3,
    maxConcurrency: 3,
    projects: [
      { extends: true, test: { name: 'unit', include: ['test/unit/**/*.test.js'] } },
      {
        extends: true,
        test: { name: 'cluster', include: ['test/cluster/**/*.test.js'], globalSetup: 'test/support/global-setup.js' },
      },
    ],
  },
});
