"""The HTML report, the workbook and the CSV files."""
