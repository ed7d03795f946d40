// SPDX-License-Identifier: MIT
/* MariaDB, with a thread for each connection, runs concurrent transactions under kgo run. */
#include <kgo.h>
#include <mariadb/mysql.h>
#include <pthread.h>
#include <stdlib.h>

#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/server_program.h"
#include "tests/support/string_utils.h"

#define DATA_DIRECTORY "/dev/shm"

constexpr int ACCOUNT_COUNT = 100;
constexpr int TRANSFERS_PER_CLIENT = 4;

static int client_count, server_port;
static pthread_barrier_t barrier;

static MYSQL *connect_to_database(const char *name)
{
	MYSQL *connection = mysql_init(nullptr);

	if (!mysql_real_connect(connection, "127.0.0.1", "root", "", name, server_port, nullptr, 0))
		FAIL("cannot connect: %s", mysql_error(connection));
	return connection;
}

static void execute_statement(MYSQL *connection, const char *statement)
{
	if (mysql_query(connection, statement))
		FAIL("%s: %s", statement, mysql_error(connection));
}

static long query_number(MYSQL *connection, const char *query)
{
	MYSQL_RES *result;
	long number;

	execute_statement(connection, query);
	result = mysql_store_result(connection);
	CHECK_EQ(mysql_num_rows(result), 1);
	number = atol(mysql_fetch_row(result)[0]);
	mysql_free_result(result);
	return number;
}

/* Transfer number @id moves @id units. The source precedes the destination, to avoid deadlocks. */
static int get_source_account(int id)
{
	return id % (ACCOUNT_COUNT / 2);
}

static int get_destination_account(int id)
{
	return ACCOUNT_COUNT / 2 + id / 3 % (ACCOUNT_COUNT / 2);
}

static void add_to_balance(MYSQL *connection, int account, int amount)
{
	execute_statement(connection,
			  format_string("UPDATE accounts SET balance = balance + %d WHERE id = %d",
					amount, account));
}

static void *run_client(void *index)
{
	MYSQL *connection = connect_to_database("bank");
	int first_id = (long)index * TRANSFERS_PER_CLIENT;

	execute_statement(connection, format_string("SET @first_id = %d", first_id));
	pthread_barrier_wait(&barrier);
	for (int id = first_id; id < first_id + TRANSFERS_PER_CLIENT; id++) {
		execute_statement(connection, "BEGIN");
		add_to_balance(connection, get_source_account(id), -id);
		add_to_balance(connection, get_destination_account(id), id);
		execute_statement(connection,
				  format_string("INSERT INTO transfers VALUES (%d)", id));
		execute_statement(connection, "COMMIT");
	}
	CHECK_EQ(query_number(connection, "SELECT @first_id"), first_id);
	pthread_barrier_wait(&barrier);
	return connection;
}

static void start_database(struct server *server)
{
	mount_private_tmpfs(DATA_DIRECTORY);
	server_port = server->port;
	server_start(
		server,
		(const char *[]){
			"/usr/sbin/mariadbd", "--no-defaults", "--user=root", "--skip-grant-tables",
			"--skip-name-resolve", "--datadir=" DATA_DIRECTORY,
			"--tmpdir=" DATA_DIRECTORY, "--socket=" DATA_DIRECTORY "/socket",
			"--bind-address=127.0.0.1", format_string("--port=%d", server->port),
			"--thread-handling=one-thread-per-connection", "--max-connections=600",
			"--connect-timeout=600", "--innodb-lock-wait-timeout=600",
			"--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M", nullptr });
}

static void create_tables(MYSQL *connection)
{
	execute_statement(connection, "CREATE DATABASE bank");
	execute_statement(connection, "USE bank");
	execute_statement(connection, "CREATE TABLE transfers (id INT PRIMARY KEY) ENGINE=InnoDB");
	execute_statement(
		connection,
		format_string(
			"CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT) ENGINE=InnoDB SELECT seq AS id, 0 AS balance FROM seq_0_to_%d",
			ACCOUNT_COUNT - 1));
}

static void check_tables(MYSQL *connection, int transfer_count)
{
	long expected[ACCOUNT_COUNT] = {};

	CHECK_EQ(query_number(connection, "SELECT COUNT(*) FROM transfers"), transfer_count);
	for (int id = 0; id < transfer_count; id++) {
		expected[get_source_account(id)] -= id;
		expected[get_destination_account(id)] += id;
	}
	for (int i = 0; i < ACCOUNT_COUNT; i++) {
		const char *query = format_string("SELECT balance FROM accounts WHERE id = %d", i);

		CHECK_EQ(query_number(connection, query), expected[i]);
	}
}

static void check_database(struct server *server)
{
	pthread_t *clients = calloc(client_count, sizeof(*clients));
	kgo_time start_time;
	MYSQL *connection;

	start_database(server);
	connection = connect_to_database(nullptr);
	create_tables(connection);
	for (long i = 0; i < client_count; i++)
		clients[i] = start_thread(run_client, (void *)i);
	pthread_barrier_wait(&barrier);
	start_time = kgo_now();
	pthread_barrier_wait(&barrier);
	server_report(server, "transactions", client_count * TRANSFERS_PER_CLIENT, start_time);

	check_tables(connection, client_count * TRANSFERS_PER_CLIENT);
	CHECK_EQ(query_number(connection, "SELECT COUNT(*) FROM information_schema.processlist"),
		 client_count + 1);
	if (server->uses_kgo)
		CHECK_GT(extract_value(read_file(DEBUGFS "/%d/stats", server->command.pid),
				       "spawned"),
			 client_count);
	for (int i = 0; i < client_count; i++)
		join_thread(clients[i]);
	/* With every connection open, so that the server has to interrupt their threads. */
	CHECK_EQ(server_stop(server), 0);
}

TEST_WITH_TIMEOUT(concurrent_transfers_keep_every_balance, PROGRAM_TEST_TIMEOUT)
{
	if (get_time_scale() > 1)
		SKIP("MariaDB is too slow on the debug kernel or a foreign architecture");
	client_count = is_full_size() ? 500 : 20;
	set_file_limit(8192);
	CHECK_EQ(mysql_library_init(0, nullptr, nullptr), 0);
	CHECK_EQ(pthread_barrier_init(&barrier, nullptr, client_count + 1), 0);
	check_database(server_create());
}
