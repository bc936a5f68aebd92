"""Static analysis of SSIS packages from SQL Server 2008 on. The entry point is `tasks.interpret_package`."""
